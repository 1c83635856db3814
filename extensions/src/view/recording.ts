/** A panel's recorded views, through which its widgets turn when it has no kernel. `recorded/stored.py` writes them. */

import type { Saved } from "./connection";
import { type Control, type Payload, readPayload } from "./payload";
import { list, text } from "./readers";

const SCHEMA = 1;
const MOST_UNPACKED_BYTES = 128 << 20;

interface View {
  saved: Saved;
  values: Map<string, string>;
}

function viewOf(saved: Saved): View {
  const { controls } = readPayload({ controls: saved.controls });
  return { saved, values: new Map(controls.map((control) => [control.id, control.value])) };
}

async function unpack(packed: string): Promise<{ parts: Record<string, unknown[]>; views: object[] }> {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  let size = 0;
  const bounded = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, stream) {
      if ((size += chunk.length) > MOST_UNPACKED_BYTES) stream.error(new Error("It is too large."));
      else stream.enqueue(chunk);
    },
  });
  const stream = new Response(bytes).body!.pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream.pipeThrough(bounded)).json();
}

export class Recording {
  private views: Promise<View[]> | null = null;

  private constructor(
    readonly card: string,
    private readonly choices: Map<string, string[]>,
    private readonly packed: string,
  ) {}

  /** The one with this id, among what a cell's metadata or a page holds. */
  static among(stored: unknown[], id: string): Recording | null {
    const found = stored.map(Object).find((each) => id && each.id === id && each.schema === SCHEMA);
    if (!found) return null;
    const choices = Object.entries(Object(found.controls)).map(
      ([control, values]) => [control, list(text)(values)] as const,
    );
    return new Recording(text(found.card), new Map(choices), text(found.views));
  }

  turns(control: Control): boolean {
    return this.choices.has(control.id);
  }

  /** With only the recorded values. A box to type in becomes a menu of them. */
  narrowed(control: Control): Control {
    const recorded = this.choices.get(control.id);
    if (!recorded || control.kind === "switch") return control;
    const listed = control.choices.filter((choice) => recorded.includes(choice));
    if (listed.length === recorded.length) return { ...control, choices: listed };
    const choices = [...recorded].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
    return { ...control, kind: "select", choices };
  }

  /**
   * The view with this value that is nearest to the one on show, and the other widgets that had to move for it:
   * `--where` leaves gaps. The saved view stands for its own setting, so that the widgets can come back to it.
   */
  async turn(saved: Saved, shown: Payload, id: string, value: string): Promise<[Saved, string[]]> {
    this.views ??= unpack(this.packed).then(({ parts, views }) =>
      views.map((view) =>
        viewOf(Object.fromEntries(Object.entries(view).map(([name, at]) => [name, parts[name][at]]))),
      ),
    );
    const others = shown.controls.filter((control) => this.turns(control) && control.id !== id);
    const moved = (view: View) => others.filter((control) => view.values.get(control.id) !== control.value);
    const [nearest] = [viewOf(saved), ...(await this.views)]
      .filter((view) => view.values.get(id) === value)
      .sort((a, b) => moved(a).length - moved(b).length);
    if (!nearest) throw new Error(`It has nothing at ${value}.`);
    return [nearest.saved, moved(nearest).map((control) => control.label)];
  }
}
