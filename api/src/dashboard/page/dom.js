// Builds and updates elements. A string always becomes a text node.

export const byId = (id) => document.getElementById(id);

/** `tag` may carry classes, as in "td.number". Children and attributes that are null or false are left out. */
export function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  const isGiven = (value) => (value ?? false) !== false;
  if (classes.length) element.className = classes.join(" ");
  for (const [key, value] of Object.entries(attributes)) if (isGiven(value)) element.setAttribute(key, value);
  element.append(...children.flat().filter(isGiven));
  return element;
}

/** Changes only what differs, so that focus, selections and scrolling outlast a poll. */
export function show(parent, ...nodes) {
  const key = (node) => `${node.nodeName} ${node.dataset?.key}`;
  const old = Map.groupBy(parent.childNodes, key);
  const kept = nodes.filter(Boolean).map((node) => patch(old.get(key(node))?.shift(), node));
  for (const unused of [...old.values()].flat()) unused.remove();
  let next = parent.firstChild;
  for (const node of kept) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patch(old, node) {
  if (!old) return node;
  if (old.isEqualNode(node)) return old;
  if (old instanceof Text) return Object.assign(old, { data: node.data });
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  show(old, ...node.childNodes);
  return old;
}

const rules = { createHTML: (svg) => svg };
const policy = window.trustedTypes?.createPolicy("drawing", rules) ?? rules;

/** The one place where markup is parsed. The coordinator has escaped the text in it. */
export function drawing(svg) {
  return new DOMParser().parseFromString(policy.createHTML(svg), "image/svg+xml").documentElement;
}
