import { expect, test } from "vitest";

import { explain } from "../src/view/opcodes";
import { readPayload } from "../src/view/payload";
import { currentInstructions, decode } from "../src/view/rows";
import { type Language, tokens } from "../src/view/syntax";
import { SAMPLE } from "./support";

const { sources, kernels } = readPayload(SAMPLE);

test.each<[Language, string, string]>([
  ["cuda", "__shared__ float4 t[0x10];", "keyword:__shared__ type:float4 number:0x10"],
  ["cuda", 'printf("a // b"); // c', 'call:printf string:"a // b" comment:// c'],
  ["cuda", "interval = threadIdx.x", "builtin:threadIdx"],
  ["cuda", "#include <cuda_fp16.h>", "meta:#include <cuda_fp16.h>"],
  ["python", "@cuda.jit  # b", "meta:@cuda.jit comment:# b"],
  ["python", "return a @b", "keyword:return"],
  ["ptx", "@%p1 bra $L__BB0_2;", "predicate:@%p1 opcode:bra label:$L__BB0_2"],
  ["ptx", "mov.u32 %r3, %ctaid.x;", "opcode:mov modifier:.u32 register:%r3 builtin:%ctaid.x"],
  ["sass", "@!P0 LDG.E R2, [UR4]", "predicate:@!P0 opcode:LDG modifier:.E register:R2 register:UR4"],
  ["sass", "FADD R0, RZ, -1.5e-08", "opcode:FADD register:R0 register:RZ number:-1.5e-08"],
])("%s: %s", (language, line, expected) => {
  const coloured = tokens(language, line).filter(([kind]) => kind);
  expect(coloured.map((token) => token.join(":")).join(" ")).toBe(expected);
});

test.each<[Language, string, string, string]>([
  ["cuda", "/*", "*/", "comment"],
  ["python", '"""', '"""', "string"],
])("a %s block continues across lines", (language, opener, closer, kind) => {
  const state = { closer: "" };
  const lines = [opener, "if", `${closer}if`].map((line) => tokens(language, line, state));
  expect(lines.flat().map(([found]) => found)).toEqual([kind, kind, kind, "keyword"]);
});

test("tokens add up to their line", () => {
  for (const { language, rows } of [...sources, ...kernels[0].panes]) {
    for (const { text } of decode(rows!)) {
      expect(tokens(language, text).reduce((line, [, piece]) => line + piece, "")).toBe(text);
    }
  }
});

test("a very long line is not coloured", () => {
  const line = "1, ".repeat(1000);
  expect(tokens("cuda", line)).toEqual([["", line]]);
});

test.each<[Language, string, string, RegExp]>([
  ["ptx", "@%p1 ld.volatile.shared::cta.f32 %f1", "ld.volatile.shared::cta.f32", /shared memory/],
  ["ptx", "ld.f32 %f1, [%rd1];", "ld.f32", /generic address/],
  ["sass", "IMAD.MOV.U32 R1, RZ", "IMAD.MOV.U32", /register copy/],
  ["sass", "@!P0 IMAD.HI R1, R2", "IMAD.HI", /^integer a × b \+ c$/],
  ["sass", "UIADD3 UR4, UR5", "UIADD3", /^add three.*once for the whole warp$/],
])("%s: %s is explained by its most specific entry", (language, line, opcode, meaning) => {
  expect(explain(language, line)).toEqual([opcode, expect.stringMatching(meaning)]);
});

test.each<[Language, string]>([
  ["sass", "UNKNOWN R1"],
  ["ptx", ".reg .f32 %f<18>;"],
  ["ptx", "constructor"],
  ["cuda", "add(a, b);"],
])("%s: %s has no explanation", (language, line) => expect(explain(language, line)).toBeNull());

test("every instruction of the sample is explained", () => {
  for (const { language, rows } of kernels[0].panes) {
    expect(currentInstructions(decode(rows!)).filter((row) => !explain(language, row.text))).toEqual([]);
  }
});
