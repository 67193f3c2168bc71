// Small plots of recent CPU and memory. Each begins at zero, and reaches up to its own peak.

import { element, faint, having, number } from "./dom.js?token={{token}}";

const SVG = "http://www.w3.org/2000/svg";
const FEWEST_STEPS = 5;
const TITLES = { cpu: "CPU", memory: "Memory" };
const FLOORS = { cpu: 0.01, memory: 2 ** 20 }; // Or the noise of an idle pod would fill the plot.

function spell(resource, amount) {
  if (resource === "cpu") return amount >= 1 ? number(amount) : `${Math.round(1000 * amount)}m`;
  return amount >= 2 ** 30 ? `${number(amount / 2 ** 30)}Gi` : `${Math.round(amount / 2 ** 20)}Mi`;
}

function plot(resource, points) {
  const peak = Math.max(...points);
  const top = Math.max(peak, FLOORS[resource]);
  const steps = Math.max(points.length - 1, FEWEST_STEPS);
  const x = (index) => (100 - (100 * (points.length - 1 - index)) / steps).toFixed(1);
  const line = points.map((point, index) => `${x(index)},${(19 - (17 * point) / top).toFixed(1)}`).join(" ");
  const label = `${TITLES[resource]}: ${spell(resource, points.at(-1))} now, ${spell(resource, peak)} at most`;
  const shape = (tag, attributes) => having(attributes, document.createElementNS(SVG, tag));
  const svg = shape("svg", { viewBox: "0 0 100 20", preserveAspectRatio: "none", role: "img", "aria-label": label });
  svg.append(shape("polygon", { points: `${x(0)},20 ${line} 100,20` }), shape("polyline", { points: line }));
  return having({ title: label }, element(`span.plot.${resource}`, svg, faint(spell(resource, points.at(-1)))));
}

export function plots(usage) {
  return element("span.plots", usage ? Object.keys(TITLES).map((resource) => plot(resource, usage[resource])) : []);
}
