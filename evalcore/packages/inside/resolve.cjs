// Lets `import` fall back on the provided packages, since it ignores NODE_PATH. A project's own still come first.
const modules = require("node:module");
const here = require("node:url").pathToFileURL(__filename).href;

function fallBack(error, specifier, context, next) {
  if (error.code !== "ERR_MODULE_NOT_FOUND" || /^[./#]|:/.test(specifier)) throw error;
  return next(specifier, { ...context, parentURL: here });
}

if (modules.registerHooks) {
  modules.registerHooks({
    resolve(specifier, context, next) {
      try {
        return next(specifier, context);
      } catch (error) {
        try {
          return fallBack(error, specifier, context, next);
        } catch {
          throw error;
        }
      }
    },
  });
} else if (modules.register && require("node:worker_threads").isMainThread) {
  const hooks = `const here = ${JSON.stringify(here)}; ${fallBack}
    export const resolve = (specifier, context, next) => next(specifier, context).catch(async (error) => {
      try { return await fallBack(error, specifier, context, next); } catch { throw error; }
    });`;
  modules.register(`data:text/javascript,${encodeURIComponent(hooks)}`);
}
