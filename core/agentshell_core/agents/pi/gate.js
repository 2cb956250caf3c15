// A Pi extension that asks agentshell before every tool call. Pi has no permission requests of its own.
import { VERSION } from "@earendil-works/pi-coding-agent";

export default function (pi) {
  pi.on("session_start", (_event, context) => context.ui.notify(`agentshell:ready ${VERSION}`));
  pi.on("tool_call", async (event, context) => {
    const verdict = await context.ui.input("agentshell:gate", JSON.stringify(event));
    if (verdict !== "allow") return { block: true, reason: verdict ?? "Refused." };
  });
}
