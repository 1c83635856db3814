/** The JupyterLab and Notebook 7 plugins. */

import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import { EditorExtensionRegistry, IEditorExtensionRegistry } from "@jupyterlab/codemirror";
import { IRenderMimeRegistry } from "@jupyterlab/rendermime";

import { MIME } from "../view/payload";
import { cudaCells } from "./highlight";
import { PanelRenderer } from "./renderer";

// Ahead of the widget manager's renderer, which has -10: an output holds both types.
const RANK = -20;

const panel: JupyterFrontEndPlugin<void> = {
  id: "kernel-workbench:panel",
  description: "Draws Kernel Workbench panels, with or without a kernel.",
  autoStart: true,
  requires: [IRenderMimeRegistry],
  activate(_, registry: IRenderMimeRegistry) {
    // Safe for untrusted notebooks, because a payload only ever becomes text nodes and numbers.
    registry.addFactory(
      { safe: true, mimeTypes: [MIME], createRenderer: () => new PanelRenderer(registry) },
      RANK,
    );
  },
};

const highlight: JupyterFrontEndPlugin<void> = {
  id: "kernel-workbench:highlight",
  description: "Highlights %%cuda_kernel and %%cuda_file cells as CUDA C++.",
  autoStart: true,
  requires: [IEditorExtensionRegistry],
  activate(_, registry: IEditorExtensionRegistry) {
    registry.addExtension({
      name: "kernel-workbench:cuda",
      factory: ({ inline, model }) =>
        inline
          ? EditorExtensionRegistry.createImmutableExtension(cudaCells(model.sharedModel.getSource()))
          : null,
    });
  },
};

export default [panel, highlight];
