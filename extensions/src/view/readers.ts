/**
 * The parts from which `payload.ts` is generated. A saved payload omits empty fields and may have been edited
 * by hand, so each reader returns a value of its type whatever it is given: the empty value, if need be.
 */

type Reader<T> = (value: unknown) => T;

export const text: Reader<string> = (value) => (typeof value === "string" ? value : "");
export const maybeText: Reader<string | null> = (value) => (typeof value === "string" ? value : null);
export const flag: Reader<boolean> = (value) => value === true;
export const maybeNumber: Reader<number | null> = (value) =>
  Number.isFinite(value) ? (value as number) : null;
export const number: Reader<number> = (value) => maybeNumber(value) ?? 0;

/** An unknown word reads as the first. */
export function oneOf<const T extends string>(...words: T[]): Reader<T> {
  return (value) => words.find((word) => word === value) ?? words[0];
}

/** A list of these words. Unknown ones are dropped. */
export function someOf<const T extends string>(...words: T[]): Reader<T[]> {
  return (value) => (Array.isArray(value) ? value.filter((item) => words.includes(item)) : []);
}

export function list<T>(item: Reader<T>): Reader<T[]> {
  return (value) => (Array.isArray(value) ? value.map(item) : []);
}

export function record<F extends Record<string, Reader<unknown>>>(fields: F) {
  return (value: unknown) => {
    const given = Object(value) as Record<string, unknown>;
    const entries = Object.entries(fields).map(([name, read]) => [name, read(given[name])]);
    return Object.fromEntries(entries) as { [Name in keyof F]: ReturnType<F[Name]> };
  };
}
