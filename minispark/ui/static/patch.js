// Brings the document up to date in place. Nodes that stay keep their focus, selection and scrolling,
// and a button that is being pressed is still there when it is released.

function patch(element, ...children) {
  patchChildren(element, h("div", children));
}

// Nodes are matched by their key, or else in order among those of their kind.
function keyed(key, element) {
  element.dataset.key = key;
  return element;
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0] ?? ""}`;

function patchChildren(element, model) {
  const unused = new Map();
  for (const node of [...element.childNodes].reverse()) {
    if (!unused.has(identity(node))) unused.set(identity(node), []);
    unused.get(identity(node)).push(node);
  }
  const nodes = [...model.childNodes].map((wanted) => {
    const node = unused.get(identity(wanted))?.pop();
    return node ? patchNode(node, wanted) : wanted;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  // Moving a node takes its focus and selection away, so the others are arranged around that one.
  const fixed =
    nodes.find((node) => node.contains(document.activeElement)) ??
    nodes.find((node) => node.contains(getSelection().anchorNode)) ??
    nodes.find((node) => node.parentNode === element);
  if (!fixed) return fill(element, nodes);
  const middle = nodes.indexOf(fixed);
  for (let at = middle - 1; at >= 0; at--)
    if (nodes[at].nextSibling !== nodes[at + 1]) nodes[at + 1].before(nodes[at]);
  for (let at = middle + 1; at < nodes.length; at++)
    if (nodes[at].previousSibling !== nodes[at - 1]) nodes[at - 1].after(nodes[at]);
}

function patchNode(node, model) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== model.data) node.data = model.data;
    return node;
  }
  for (const name of node.getAttributeNames())
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) === value) continue;
    // The page's security policy forbids setting a style as an attribute.
    if (name === "style") node.style.cssText = value;
    else node.setAttribute(name, value);
  }
  node.onclick = model.onclick;
  patchChildren(node, model);
  return node;
}
