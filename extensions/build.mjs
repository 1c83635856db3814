// Builds the scripts that the Python package sends to a browser, then the JupyterLab extension.
// Both results are committed, so that installing the package needs no Node.js.
import { execFileSync } from "node:child_process";
import { build, transform } from "esbuild";
import { readFile } from "node:fs/promises";

// The view puts its own styles into whichever document or shadow root it finds itself in.
const cssAsText = {
  name: "css-as-text",
  setup(builder) {
    builder.onLoad({ filter: /\.css$/ }, async ({ path }) => {
      const { code } = await transform(await readFile(path, "utf8"), { loader: "css", minify: true });
      return { contents: code, loader: "text" };
    });
  },
};

const common = { bundle: true, target: "es2022", plugins: [cssAsText], logLevel: "warning" };
const assets = {
  ...common,
  minify: true,
  outdir: "../workbench/panels/views/assets",
  banner: { js: "/* Built from extensions/src by `npm run build`. */" },
};

await Promise.all([
  build({ ...assets, format: "esm", entryPoints: ["src/entries/widget.ts", "src/entries/view.ts"] }),
  build({ ...assets, format: "iife", entryPoints: ["src/entries/page.ts", "src/entries/notebook.ts"] }),
  build({ ...common, format: "esm", packages: "external", entryPoints: ["src/lab/index.ts"], outdir: "lib" }),
]);

const builder = "node_modules/@jupyter/builder/lib/build-labextension.js";
const core = "node_modules/@jupyterlab/core-meta/core.package.json";
execFileSync(process.execPath, [builder, "--core-package-file", core, "."], { stdio: "inherit" });
