/** An exported page: draws each embedded payload over its script-free form. */

import { PanelView } from "../view/panel";
import type { Plotly } from "../view/plot";
import { EXPORTED } from "../view/state";

const host = { plotly: async () => (window as unknown as { Plotly: Plotly }).Plotly };

for (const place of document.querySelectorAll<HTMLElement>(".wb-embedded")) {
  const saved = JSON.parse(place.dataset.payload ?? "{}");
  const view = new PanelView({ ...host, recordings: () => [saved.recorded] });
  place.replaceChildren(view.node);
  view.addStyles();
  view.show(saved);
  view.disconnect(EXPORTED);
}
