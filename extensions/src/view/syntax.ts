/** Splits a line of CUDA C++, Python, IR, PTX or SASS into coloured tokens. The cell editor shares the C++ rules. */

import type { Pane } from "./payload";

export type Language = Pane["language"];
export type Token = [kind: string, text: string];
type Rule = [kind: string, pattern: RegExp];

/** What ends the comment or string that a line begins inside, if it begins inside one. */
export interface State {
  closer: string;
}

const words = (list: string) => new RegExp(`(?:${list.trim().split(/\s+/).join("|")})\\b`, "y");

const NUMBER = /(?:0[xX][\da-fA-F']+|(?:\d[\d']*\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\w*/y;
const STRING = /"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'/y;
const BUILTINS = words("threadIdx blockIdx blockDim gridDim warpSize");

const RULES: Record<Language, Rule[]> = {
  cuda: [
    ["comment", /\/\/.*/y],
    ["meta", /#\s*include\s*<[^>]*>|#\s*\w+|^%%.*/y],
    ["string", STRING],
    ["number", NUMBER],
    [
      "keyword",
      words(`
        __global__ __device__ __host__ __shared__ __constant__ __managed__ __restrict__ __forceinline__
        __noinline__ __launch_bounds__ __cluster_dims__ __grid_constant__ __align__ alignas alignof asm auto
        break case catch class concept const const_cast consteval constexpr continue decltype default delete do
        else enum explicit extern false for friend goto if inline namespace new noexcept nullptr operator
        private protected public register reinterpret_cast requires return sizeof static static_assert
        static_cast struct switch template this throw true try typedef typename union using virtual volatile
        while`),
    ],
    [
      "type",
      words(`
        void bool signed unsigned dim3 size_t ptrdiff_t u?int(?:8|16|32|64|ptr)_t (?:__)?half2?
        (?:__)?nv_bfloat162? __nv_fp8\\w* (?:u?(?:char|short|int|long|longlong)|float|double)[1-4]?`),
    ],
    ["builtin", BUILTINS],
    ["builtin", /__\w+(?=\s*\()/y],
    ["call", /[A-Za-z_]\w*(?=\s*(?:\(|<<<))/y],
    ["", /\w+/y],
  ],
  python: [
    ["comment", /#.*/y],
    ["meta", /(?<=^\s*)@[\w.]+/y],
    ["string", STRING],
    ["number", NUMBER],
    [
      "keyword",
      words(`
        False None True and as assert break class continue def del elif else except finally for from global if
        import in is lambda nonlocal not or pass raise return try while with yield`),
    ],
    ["type", words("(?:u?int|float|complex)\\d* bool_?")],
    ["builtin", BUILTINS],
    ["call", /[A-Za-z_]\w*(?=\()/y],
    ["", /\w+/y],
  ],
  // MLIR and LLVM IR.
  ir: [
    ["comment", /\/\/.*|;.*/y],
    ["register", /%[\w.#]+/y],
    ["label", /[@^][\w.$]+|^\s*[\w.]+:(?=\s*(?:;|$))/y],
    ["meta", /[#!][\w.]+/y],
    ["string", /"(?:\\.|[^"\\])*"?/y],
    ["call", /(?<=^\s*|^\s*%[\w.:, %]+ = )[a-z][\w.]*/y],
    ["type", words("tensor ptr void half bfloat float double label [iu]\\d+ b?f\\d+\\w*")],
    ["number", /-?\d[\w.]*(?:[+-]\d+)?/y],
    ["", /[\w.]+/y],
  ],
  ptx: [
    ["comment", /\/\/.*/y],
    ["predicate", /@!?%?\w+/y],
    ["label", /\$[\w$]+:?|^\w+:/y],
    ["opcode", /(?<=^(?:\{ ?)?(?:@\S+ )?)[a-z]\w*/y],
    ["builtin", /%(?:n?(?:tid|ctaid|clusterid|warpid|smid)|lane\w+|clock\w*|globaltimer)(?:\.[xyz])?/y],
    ["register", /%\w+/y],
    ["modifier", /\.[\w:]+/y],
    ["string", STRING],
    ["number", /-?\d[\w.]*/y],
    ["", /\w[\w$]*/y],
  ],
  sass: [
    ["comment", /\/\/.*/y],
    ["predicate", /@!?\w+/y],
    ["label", /`\([^)]*\)|^\S+:$/y],
    ["opcode", /(?<=^(?:@\S+ )?)[A-Z]\w*/y],
    ["builtin", /SR_[\w.]+/y],
    ["register", /(?:U?[RP](?:\d+|[ZT])|S?B\d+|SRZ)\b/y],
    ["modifier", /\.\w+/y],
    ["number", /[+-]?(?:0x[\da-f]+|\d[\d.]*(?:e[+-]?\d+)?|INF|QNAN)/y],
    ["", /\w+/y],
  ],
};

const BLOCKS: Record<Language, [opener: string, closer: string][]> = {
  cuda: [["/*", "*/"]],
  python: [
    ['"""', '"""'],
    ["'''", "'''"],
  ],
  ir: [],
  ptx: [],
  sass: [],
};

/** The token that starts at `at`. */
export function next(language: Language, line: string, at: number, state: State): Token {
  const block = state.closer ? undefined : BLOCKS[language].find(([opener]) => line.startsWith(opener, at));
  const closer = block?.[1] ?? state.closer;
  if (closer) {
    const end = line.indexOf(closer, at + (block?.[0].length ?? 0));
    state.closer = end < 0 ? closer : "";
    return [
      closer === "*/" ? "comment" : "string",
      line.slice(at, end < 0 ? undefined : end + closer.length),
    ];
  }
  for (const [kind, pattern] of RULES[language]) {
    pattern.lastIndex = at;
    const found = pattern.exec(line);
    if (found) return [kind, found[0]];
  }
  return ["", line[at]];
}

const LONGEST_COLOURED = 2000;

export function tokens(language: Language, line: string, state: State = { closer: "" }): Token[] {
  if (line.length > LONGEST_COLOURED) return [["", line]];
  const found: Token[] = [];
  for (let at = 0; at < line.length;) {
    const token = next(language, line, at, state);
    const last = found.at(-1);
    if (last && last[0] === token[0]) last[1] += token[1];
    else found.push(token);
    at += token[1].length;
  }
  return found;
}
