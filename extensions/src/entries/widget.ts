/** Every widget carries this, so it is only a loader: the view comes from the kernel, once a page. */

import { Connection, type Message, oncePerPage } from "../view/connection";
import type { Model, mount } from "./view";

interface AnyModel {
  get(name: "_channel" | "_covers"): string;
  widget_manager: { get_model(id: string): Promise<Model> };
}

async function fetchView(channel: Model): Promise<{ mount: typeof mount }> {
  const connection = new Connection((message) => channel.send(message, {}));
  const listen = (message: Message) => message.type === "reply" && connection.receive(message);
  const lost = () => connection.close();
  const listeners = { "msg:custom": listen, comm_live_update: lost, "comm:close": lost };
  for (const [event, listener] of Object.entries(listeners)) channel.on(event, listener);
  const { text } = await connection.request({ type: "script", name: "view" });
  for (const [event, listener] of Object.entries(listeners)) channel.off(event, listener);
  if (!text) throw new Error("The kernel did not send the view.");
  return import(URL.createObjectURL(new Blob([text], { type: "text/javascript" })));
}

/** A cell's own widget has one place. A second view of it is in a pasted copy of the cell. */
let places = 0;

async function show(model: AnyModel, el: HTMLElement, copy: boolean): Promise<() => void> {
  const channel = await model.widget_manager.get_model(model.get("_channel").replace("IPY_MODEL_", ""));
  for (;;) {
    if (!channel.comm_live) throw new Error("The widget has no kernel.");
    // The fetch is shared, and fails if the panel that made it has closed meanwhile.
    const view = await oncePerPage("view", () => fetchView(channel)).catch(() => null);
    if (view) return view.mount(channel, el, copy, () => cover(el, model.get("_covers")));
    await new Promise((resume) => setTimeout(resume, 1000));
  }
}

function cover(el: HTMLElement, name: string): void {
  if (name)
    el.append(Object.assign(document.createElement("style"), { textContent: `.${name} { display: none }` }));
}

export default {
  render({ model, el }: { model: AnyModel; el: HTMLElement }) {
    const covers = model.get("_covers") !== "";
    el.classList.add("wb-loader");
    el.textContent = "Working: waiting for the kernel, which is busy.";
    // Not awaited: the front end holds back the kernel's later messages until a view has rendered.
    const mounted = show(model, el, ++places > 1 && covers).catch(() => {
      el.textContent = covers ? "" : "This panel ended with its kernel. Run its cell again.";
    });
    return () => {
      places--;
      void mounted.then((unmount) => unmount?.());
    };
  },
};
