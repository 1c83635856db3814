/** An exported notebook: sets MathJax up as JupyterLab does, and draws the plotly figures. It runs ahead of MathJax. */

interface Libraries {
  MathJax?: { version?: string; [setting: string]: unknown };
  Plotly: { newPlot(place: HTMLElement, figure: object): Promise<unknown> };
}

const libraries = window as unknown as Libraries;

libraries.MathJax = {
  tex: {
    inlineMath: [
      ["$", "$"],
      ["\\(", "\\)"],
    ],
    processEscapes: true,
  },
  startup: { elements: [".jp-RenderedHTMLCommon, .jp-RenderedLatex"] },
  options: { enableMenu: false },
};

addEventListener("DOMContentLoaded", () => {
  // A page with no formula has no MathJax, and plotly would take the settings for it.
  if (!libraries.MathJax?.version) delete libraries.MathJax;
  for (const place of document.querySelectorAll<HTMLElement>(".wb-figure")) {
    const { data, layout, frames, config } = JSON.parse(place.dataset.figure ?? "{}");
    const figure = { data, layout, frames, config: { responsive: true, ...config } };
    libraries.Plotly.newPlot(place, figure).catch((error: unknown) => {
      place.textContent = `This figure cannot be drawn: ${error}`;
    });
  }
});
