import { defineToolHandler } from "@amodalai/core";

const message = `These need no model:

- \`todo buy milk\`, or with a day: \`todo buy milk by friday\` (or today, tomorrow, YYYY-MM-DD)
- \`list\` shows what is open, and \`today\` what is due
- \`done 3\` finishes #3, which is deleted 30 days later
- \`remind me in 20m to stretch\` answers then, and holds this chat meanwhile
- \`clear\` deletes everything, after asking

Anything else goes to the model, which \`roost model set\` chooses.`;

export default defineToolHandler({
  description: "Lists the short commands.",
  triggers: [{ kind: "regex", pattern: "^(?:help|hi|hello|\\?)$", flags: "i" }],
  handler: () => ({ message }),
});
