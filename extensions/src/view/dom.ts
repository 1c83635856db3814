/** Makes elements. Strings become text nodes: nothing in the view is ever parsed as markup. */

type Child = Node | string | null | false | Child[];
type Attributes = Record<string, string | number | boolean | null>;

function flatten(children: Child[]): (Node | string)[] {
  return children.flatMap((child) => (Array.isArray(child) ? flatten(child) : child ? [child] : []));
}

function populate<E extends Element>(element: E, attributes: Attributes, children: Child[]): E {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null && value !== false && value !== "") {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  fill(element, ...children);
  return element;
}

export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes | string = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const given = typeof attributes === "string" ? { class: attributes } : attributes;
  return populate(document.createElement(tag), given, children);
}

export function svg(tag: string, attributes: Attributes, ...children: Child[]): SVGElement {
  return populate(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function fill(element: Element, ...children: Child[]): void {
  element.replaceChildren(...flatten(children));
}

/** Like `fill`, but an element that is already in its place is not moved, and so keeps focus and scroll. */
export function arrange(parent: Element, children: Element[]): void {
  for (const child of [...parent.children]) {
    if (!children.includes(child)) child.remove();
  }
  children.forEach((child, index) => {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
}

export function button(label: string, attributes: Attributes, press: () => void): HTMLButtonElement {
  const element = h("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", press);
  return element;
}

/** Returns a function that says whether its arguments, compared as JSON, differ from those of its last call. */
export function watcher(): (...values: unknown[]) => boolean {
  let last: string | undefined;
  return (...values) => last !== (last = JSON.stringify(values));
}

export function download(name: string, content: Blob): void {
  const url = URL.createObjectURL(content);
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
