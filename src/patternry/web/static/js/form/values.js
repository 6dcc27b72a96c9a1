// An agent file's values, in any of the ways that a file may spell them.

export const isTable = (value) => value != null && Object.getPrototypeOf(value) === Object.prototype;
export const isText = (value) => typeof value === "string";
export const asList = (value) => (value == null || value === false ? [] : [value].flat());
export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
export const fieldName = (key) => String(key).replaceAll("-", "_").toLowerCase();

/** The table's own spelling of a key: `max_steps` may be `max-steps`, or in capitals. */
export const keyIn = (table, name) =>
  Object.hasOwn(table, name) ? name : (Object.keys(table).find((key) => fieldName(key) === name) ?? name);
export const valueIn = (table, name) => (isTable(table) ? table[keyIn(table, name)] : undefined);

/** `table` with other values for some keys. Undefined removes one. */
export function changed(table, changes) {
  const spelt = Object.entries(changes).map(([name, value]) => [keyIn(table, name), value]);
  const entries = new Map([...Object.entries(table), ...spelt]);
  return Object.fromEntries([...entries].filter(([, value]) => value !== undefined));
}

/** Letter case, hyphens and underscores do not matter in a pattern's name. */
export function patternNamed(name, catalog) {
  const bare = (text) => fieldName(text).replaceAll("_", "").trim();
  return catalog.patterns.find((pattern) => bare(pattern.name) === bare(name));
}

/** Whether a table is one agent, and not several by name. */
export const isAgent = (value) => isTable(value) && isText(value.pattern ?? value.file) && !isMcpFile(value);
const isMcpFile = (table) => table.name === "mcp" && !table.pattern;

/** `theirs` with the changes that lead from `base` to `mine`. Keys that both changed are added to `clashes`. */
export function merged(base, mine, theirs, clashes, keys = []) {
  if (same(mine, base) || same(mine, theirs)) return theirs;
  if (same(theirs, base)) return mine;
  if (!isTable(mine) || !isTable(theirs)) {
    clashes.push(keys.join("."));
    return mine;
  }
  const entries = Object.keys({ ...theirs, ...mine }).map((key) => [
    key,
    merged(base?.[key], mine[key], theirs[key], clashes, [...keys, key]),
  ]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}
