// The files in a run's workspace.

import { request, runPath } from "../api.js";
import { fill, h } from "../dom.js";
import { bytes, count } from "../format.js";
import { action, download, when } from "../widgets.js";

const LARGEST_PREVIEW = 2e6;
const IMAGE = /\.(png|jpe?g|gif|webp)$/i;

export function filesCard(runId, { files, more }, preview) {
  if (!files.length) return null;
  const get = (path) => request(`${runPath(runId)}/file`, { query: { path } });
  const open = async (file) => fill(preview, h("h3", file.path), await contentOf(file, get));
  const row = (file) =>
    h(
      "tr",
      h("td.wide.clip", h("button.link.mono", { onclick: action(() => open(file)) }, file.path)),
      h("td.number.faint", bytes(file.bytes)),
      h("td.number.faint", when(file.modified)),
      h(
        "td",
        h(
          "button.quiet",
          {
            "aria-label": `Download ${file.path}`,
            onclick: action(async () => download(await get(file.path), file.path.split("/").at(-1))),
          },
          "Download",
        ),
      ),
    );
  return [
    h("div.row", h("h2", "Files"), h("span.faint.small", `${more ? "The first " : ""}${count(files.length)}`)),
    h("div.files", h("table", h("tbody", files.map(row)))),
    preview,
  ];
}

async function contentOf({ path, bytes: size }, get) {
  if (size > LARGEST_PREVIEW) return h("p.faint", "It is too large to show here. Download it.");
  const content = await (await get(path)).blob();
  if (IMAGE.test(path)) {
    const address = URL.createObjectURL(content);
    return h("img", { src: address, alt: path, onload: () => URL.revokeObjectURL(address) });
  }
  const text = await content.text();
  return text.includes("\0") ? h("p.faint", "It is not text. Download it.") : h("pre", { tabindex: 0 }, text);
}
