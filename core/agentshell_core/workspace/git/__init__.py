"""This package runs git, and keeps trees and blobs in our private object store."""
