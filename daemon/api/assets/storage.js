// Web storage that still works, until the page is closed, when the browser blocks or fills it.

/**
 * One stored string. Setting it to "" removes it.
 * @param {"localStorage" | "sessionStorage"} area
 * @param {string} name
 * @returns {{get: () => string, set: (value: string) => void}}
 */
export function stored(area, name) {
  /** @type {string | null} */
  let unsaved = null;
  return {
    get() {
      try {
        return unsaved ?? window[area].getItem(name) ?? "";
      } catch {
        return "";
      }
    },
    set(value) {
      try {
        if (value) window[area].setItem(name, value);
        else window[area].removeItem(name);
        unsaved = null;
      } catch {
        unsaved = value;
      }
    },
  };
}
