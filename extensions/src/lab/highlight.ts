/** Switches a cell's editor to CUDA C++ for as long as it starts with one of the C++ magics. */

import { StreamLanguage } from "@codemirror/language";
import { Compartment, EditorState, type Extension, Prec } from "@codemirror/state";

import { next, type State } from "../view/syntax";

const MAGIC = /^\s*%%cuda_(kernel|file)(\s|$)/;

// Ours on the left; on the right, the tags that JupyterLab's themes give a colour.
const TAGS: Record<string, string> = {
  comment: "comment",
  meta: "operator", // Also purple, but lighter in the dark theme, where "meta" is hard to read.
  string: "string",
  number: "number",
  keyword: "keyword",
  type: "variableName.standard",
  builtin: "propertyName",
  call: "variableName.definition.function",
};

const cuda = Prec.highest(
  StreamLanguage.define<State>({
    name: "cuda",
    startState: () => ({ closer: "" }),
    token(stream, state) {
      const [kind, text] = next("cuda", stream.string, stream.pos, state);
      stream.pos += text.length;
      return TAGS[kind] ?? null;
    },
    languageData: { commentTokens: { line: "//", block: { open: "/*", close: "*/" } } },
  }),
);

const NONE: Extension = [];

export function cudaCells(source: string): Extension {
  const compartment = new Compartment();
  const language = (text: string) => (MAGIC.test(text) ? cuda : NONE);
  return [
    compartment.of(language(source)),
    EditorState.transactionExtender.of((transaction) => {
      const wanted = language(transaction.newDoc.sliceString(0, 200));
      return wanted === compartment.get(transaction.startState)
        ? null
        : { effects: compartment.reconfigure(wanted) };
    }),
  ];
}
