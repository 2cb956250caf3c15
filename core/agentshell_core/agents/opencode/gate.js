// An OpenCode plugin that asks agentshell before every tool call, over the ACP pipes.
//
// ACP alone is not enough here: OpenCode's own settings can skip its permission requests, a
// subagent's requests never reach the client, and a turn's usage covers only its last model call.
import { fileURLToPath } from "node:url";

const waiting = new Map();
const approved = new Set();
const parents = new Map();
let pending = "";
let serial = 0;

function tell(method, params) {
  process.stdout.write(JSON.stringify({ jsonrpc: "2.0", method: `_agentshell/${method}`, params }) + "\n");
}

function hear(data) {
  const lines = (pending + Buffer.from(data).toString("latin1")).split("\n");
  pending = lines.pop();
  for (const line of lines) {
    if (!line.startsWith('{"jsonrpc":"2.0","method":"_agentshell/verdict"')) continue;
    const verdict = JSON.parse(Buffer.from(line, "latin1").toString()).params;
    waiting.get(verdict.id)?.(verdict);
    waiting.delete(verdict.id);
  }
}

function ask(tool, callID, args, sessionID) {
  const id = ++serial;
  // Plugins load before OpenCode reads stdin: listening any earlier would swallow the handshake.
  if (id === 1) process.stdin.on("data", hear);
  return new Promise((resolve) => {
    waiting.set(id, resolve);
    tell("gate", { id, tool, callID, args, parent: parents.get(sessionID) });
  });
}

export const AgentshellGate = async ({ client }) => ({
  config: async (config) => tell("ready", { mcp: Object.keys(config.mcp ?? {}) }),

  "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
    const verdict = await ask(tool, callID, args, sessionID);
    if (!verdict.allow) throw new Error(verdict.message);
    approved.add(callID);
  },

  // `@path` in a subagent's prompt or in a command puts the file into the message, with no tool call.
  "chat.message": async ({ sessionID }, { message, parts }) => {
    if (!parents.has(sessionID)) tell("prompt", { id: message.id, text: parts.find((part) => part.type === "text")?.text });
    let refusal;
    for (const { id, type, url } of parts) {
      if (type !== "file" || !url.startsWith("file:")) continue;
      const verdict = await ask("read", id, { filePath: fileURLToPath(url) }, sessionID);
      if (verdict.allow) tell("tool", { callID: id, state: { status: "completed" } });
      else refusal = verdict.message;
    }
    if (refusal === undefined) return;
    // Nothing ties the inlined text to its file, so all of it goes. The model can still read the others.
    const kept = parts.filter((part) => part.type !== "file" && !part.synthetic);
    parts.splice(0, parts.length, ...kept);
  },

  // It leaves out the images of a model that is not set up for them, and tells only the model.
  "chat.params": async ({ sessionID, model }) => {
    if (!parents.has(sessionID)) tell("call", { seesImages: model.capabilities?.input?.image });
  },

  event: async ({ event: { type, properties } }) => {
    if (type === "permission.asked" && parents.has(properties.sessionID)) {
      await client.postSessionIdPermissionsPermissionId({
        path: { id: properties.sessionID, permissionID: properties.id },
        body: { response: approved.has(properties.tool?.callID) ? "once" : "reject" },
      });
    }
    if (type === "session.status" && properties.status.type === "retry") {
      tell("retry", { message: properties.status.message, wait: properties.status.next - Date.now() });
    }
    if (type === "session.compacted" && !parents.has(properties.sessionID)) tell("compacted", {});
    if (type === "message.updated" && properties.info.role === "assistant") {
      const { id, summary, providerID, modelID, sessionID, parentID } = properties.info;
      if (!parents.has(sessionID)) tell("answering", { prompt: parentID });
      if (summary) tell("summary", { id });
      tell("model", { model: `${providerID}/${modelID}`, helper: Boolean(summary) || parents.has(sessionID) });
    }
    if (type !== "message.part.updated") return;
    const { part } = properties;
    const parent = parents.get(part.sessionID);
    if (part.type === "step-finish") tell("step", { id: part.id, tokens: part.tokens, cost: part.cost, reason: part.reason, parent });
    if (part.type !== "tool") return;
    if (part.tool === "task" && part.state.metadata?.sessionId) parents.set(part.state.metadata.sessionId, part.callID);
    if (parent) tell("tool", { tool: part.tool, callID: part.callID, state: part.state, parent });
  },
});
