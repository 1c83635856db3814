/** The live panel in a front end that has widgets but not the extension, such as VS Code or Colab. */

import { Connection, type Message, oncePerPage, plotlyFromKernel } from "../view/connection";
import { PanelView, SAVED_VIEW } from "../view/panel";

export interface Model {
  send(message: object): void;
  on(event: string, listener: (message: Message) => void): void;
  off(event: string, listener: (message: Message) => void): void;
}

export function mount(model: Model, parent: HTMLElement): () => void {
  const view = new PanelView({ plotly: () => oncePerPage("plotly", () => plotlyFromKernel(connection)) });
  const connection: Connection = new Connection(model.send.bind(model), view.show.bind(view));
  const listen = (message: Message) => connection.receive(message);
  model.on("msg:custom", listen);
  model.on("comm:close", () => view.connect(null, SAVED_VIEW));
  parent.replaceChildren(view.node);
  view.addStyles();
  view.connect(connection);
  void connection.hello().then(() => view.addStyles());
  return () => {
    model.off("msg:custom", listen);
    connection.close();
    view.dispose();
  };
}
