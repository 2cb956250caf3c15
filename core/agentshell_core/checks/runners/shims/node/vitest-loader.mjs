// A module loader that makes vitest's function `createReporters` also return the reporter of `vitest.cjs`.

const ADDITION = `
;{
  const createOwnReporters = createReporters;
  createReporters = async (...args) => [
    ...(await createOwnReporters(...args)),
    globalThis[Symbol.for("agentshell.createVitestReporter")]?.(args[1]) ?? {},
  ];
}
`;

export async function load(url, context, nextLoad) {
  const loaded = await nextLoad(url, context);
  if (!url.includes("/vitest/dist/") || loaded.format !== "module" || !loaded.source) {
    return loaded;
  }
  const source = Buffer.from(loaded.source).toString();
  if (!/^(async )?function createReporters\(/m.test(source)) {
    return loaded;
  }
  return { ...loaded, source: source + ADDITION };
}
