// What becomes of an agent's settings when its pattern is changed.

import { words } from "../format.js";
import { kindFor } from "./fields.js";
import { listed } from "./members.js";
import { changed, same, valueIn } from "./values.js";

const teamField = (pattern) => pattern.fields.find(({ kinds }) => kinds.includes("agents"));

/** Members move to the new pattern's own list. What only the old pattern takes is set aside, and comes back with it. */
export function patternSwitcher() {
  const setAside = {};
  let tools;
  let team; // {about, value}, as the last pattern in which it was changed had it

  function takeTeam(values, about) {
    const value = valueIn(values, about.name);
    if (!team || !same(value, teamFor(about))) team = listed(about, value).length ? { about, value } : undefined;
  }

  const teamFor = (about) => team && (about === team.about ? team.value : listed(team.about, team.value));

  /** Gives the new values, and the names of what the new pattern has no place for. */
  return (values, from, to) => {
    const [source, target] = [teamField(from), teamField(to)];
    const fits = ({ name, kind }) =>
      to.fields.some((each) => each.name === name && each.kind === kind && kindFor(each, valueIn(values, name)));
    const hasMoved = source && kindFor(source, valueIn(values, source.name)) && (target || !fits(source));
    if (hasMoved) takeTeam(values, source);
    if (from.takes_tools) tools = valueIn(values, "tools");
    const own = from.fields.filter((each) => !fits(each) && !(hasMoved && each === source)).map(({ name }) => name);
    const left = ["models", "prompts", ...own].map((name) => [name, valueIn(values, name)]);
    setAside[from.name] = Object.fromEntries(left.filter(([, value]) => value !== undefined));
    const changes = {
      ...Object.fromEntries(left.map(([name]) => [name, undefined])),
      ...(hasMoved && { [source.name]: undefined }),
      ...(team &&
        target &&
        !(fits(target) && !hasMoved && valueIn(values, target.name)) && { [target.name]: teamFor(target) }),
      ...((from.takes_tools || tools) && { tools: to.takes_tools ? tools : undefined }),
      ...setAside[to.name],
      pattern: to.name,
    };
    delete setAside[to.name];
    const unused = [team && !target && team.about.name, tools && !to.takes_tools && "tools"];
    const names = [...unused.filter(Boolean), ...Object.values(setAside).flatMap(Object.keys)];
    return { values: changed(values, changes), unused: [...new Set(names)].map((name) => words(name).toLowerCase()) };
  };
}
