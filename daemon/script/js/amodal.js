// All that scripts get from @amodalai/core and @amodalai/types.

/** @param {object} definition */
export const defineToolHandler = (definition) => ({ ...definition, __toolHandler: true });
