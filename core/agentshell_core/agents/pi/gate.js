// A Pi extension that asks agentshell before every tool call. Pi has no permission requests of its own.
import { readFileSync } from "node:fs";
import { VERSION } from "@earendil-works/pi-coding-agent";

export default function (pi) {
  pi.on("session_start", (_event, context) => context.ui.notify(`agentshell:ready ${VERSION}`));

  let entriesBefore = 0;
  pi.on("before_agent_start", (event, context) => {
    entriesBefore = context.sessionManager.getBranch().length;
    const file = process.env.AGENTSHELL_PI_INSTRUCTIONS;
    if (file) return { systemPrompt: `${event.systemPrompt}\n\n${readFileSync(file, "utf8")}` };
  });

  // An undo forks the session at the turn's prompt.
  pi.on("agent_end", (_event, context) => {
    const entriesOfTurn = context.sessionManager.getBranch().slice(entriesBefore);
    const prompt = entriesOfTurn.find((each) => each.message?.role === "user");
    if (prompt) context.ui.notify(`agentshell:mark ${prompt.id}`);
  });

  // The question travels as an input dialog. The answer is "allow", or else the reason for the refusal.
  pi.on("tool_call", async (event, context) => {
    const verdict = await context.ui.input("agentshell:gate", JSON.stringify(event));
    if (verdict !== "allow") return { block: true, reason: verdict ?? "Refused." };
  });
}
