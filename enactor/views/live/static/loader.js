// anywidget loads one module. This is that one: it links the others, which come as text, and so needs no bundler.

async function render(widget) {
  const sources = widget.model.get("_modules");
  const addresses = new Map();

  function link(name) {
    if (!addresses.has(name)) {
      const source = sources[name].replace(/ from "\.\/([\w.]+)";$/gm, (_, other) => ` from "${link(other)}";`);
      addresses.set(name, URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
    }
    return addresses.get(name);
  }

  const module = await import(link("widget.js"));
  addresses.forEach((address) => URL.revokeObjectURL(address));
  return module.render(widget);
}

export default { render };
