/** The live panel as a widget: in an ipywidgets layout, and where the extension is missing, as in VS Code or Colab. */

import { Connection, type Message, oncePerPage, plotlyFromKernel } from "../view/connection";
import { PanelView } from "../view/panel";
import { COPY, SAVED } from "../view/state";

/** The widget model of `link.py`. */
export interface Model {
  comm_live: boolean;
  send(message: object, callbacks: object): void;
  on(event: string, listener: (message: Message) => void): void;
  off(event: string, listener: (message: Message) => void): void;
}

/** `shown` is called once there is something to see. A `copy` takes the panel as it is now, and no later change. */
export function mount(model: Model, parent: HTMLElement, copy: boolean, shown: () => void): () => void {
  const send = (message: object) => model.send(message, {});
  const view = new PanelView({ plotly: () => oncePerPage("plotly", () => plotlyFromKernel(connection)) });
  let seen = false;
  const connection: Connection = new Connection(send, (saved) => {
    if (seen && copy) return;
    if (!seen) {
      parent.replaceChildren(view.node);
      view.addStyles();
      shown();
    }
    seen = true;
    view.show(saved);
  });
  const listen = (message: Message) => connection.receive(message);
  const follow = () => {
    connection.forgetRequests();
    if (model.comm_live && !copy) view.connect(connection);
    else view.disconnect(copy ? COPY : SAVED);
    if (model.comm_live) void connection.hello();
  };
  const close = () => {
    connection.close();
    view.disconnect(SAVED);
  };
  const listeners = { "msg:custom": listen, comm_live_update: follow, "comm:close": close };
  for (const [event, listener] of Object.entries(listeners)) model.on(event, listener);
  follow();
  return () => {
    for (const [event, listener] of Object.entries(listeners)) model.off(event, listener);
    connection.close();
    view.dispose();
  };
}
