/** Every widget carries this, so it is only a loader: the view comes from the kernel, once a page. */

import { Connection, type Message, oncePerPage } from "../view/connection";
import type { Model, mount } from "./view";

async function fetchView(model: Model): Promise<{ mount: typeof mount }> {
  const connection = new Connection(model.send.bind(model));
  const listen = (message: Message) => message.type === "reply" && connection.receive(message);
  model.on("msg:custom", listen);
  const { text = "" } = await connection.request({ type: "script", name: "view" });
  model.off("msg:custom", listen);
  return import(URL.createObjectURL(new Blob([text], { type: "text/javascript" })));
}

export default {
  render({ model, el }: { model: Model; el: HTMLElement }) {
    el.textContent = "The panel appears when the kernel is free.";
    // Not awaited: the front end holds back the kernel's later messages until a view has rendered.
    const mounted = oncePerPage("view", () => fetchView(model)).then((view) => view.mount(model, el));
    return () => void mounted.then((unmount) => unmount());
  },
};
