/** @import {UsageReport, UsageTotal, View} from "./types.js" */
import { choice, empty, fill, h, heading, stats, svg, table } from "./dom.js";
import { compact, duration, tokens } from "./format.js";
import { live } from "./live.js";

/** @type {Record<string, (total: UsageTotal) => number>} */
const measures = { Tokens: (total) => tokens(total.usage), Turns: (total) => total.turns, Failovers: (total) => total.failovers };

/** Models past these share the last colour. */
const colours = 6;
const chosen = { days: "14", measure: "Tokens" };

/** @type {View} */
export function usage(root, _query, signal) {
	const body = h("div");
	let showing = new AbortController();
	/** @param {Partial<typeof chosen>} change */
	const show = (change) => {
		Object.assign(chosen, change);
		showing.abort();
		showing = new AbortController();
		live(body, `usage?days=${chosen.days}`, AbortSignal.any([signal, showing.signal]), draw);
	};
	fill(root,
		heading("Usage", "What each model did, by day.",
			choice("Show", Object.keys(measures).map((name) => [name, name]), chosen.measure, (measure) => show({ measure })),
			choice("Period", ["7", "14", "30", "90"].map((days) => [days, `${days} days`]), chosen.days, (days) => show({ days }))),
		body);
	show({});
}

/** @param {UsageTotal[]} totals @param {(total: UsageTotal) => number} measure */
function sum(totals, measure) {
	return totals.reduce((n, total) => n + measure(total), 0);
}

/** @param {UsageTotal[]} totals */
function meanTime(totals) {
	return duration(sum(totals, (total) => total.meanMs * total.turns) / sum(totals, measures.Turns));
}

/** @param {UsageReport} report */
function draw({ days, totals }) {
	if (!totals.length) return [empty("usage", "No turns in this period", "Tokens, turns and failovers appear here after the first answer.")];
	const byModel = [...Map.groupBy(totals, (total) => total.model)].toSorted(([, a], [, b]) => sum(b, measures.Tokens) - sum(a, measures.Tokens));
	const models = byModel.map(([model]) => model);
	/** @param {string} model */
	const series = (model) => `series-${Math.min(models.indexOf(model), colours - 1)}`;
	const measure = measures[chosen.measure];
	const caption = `${chosen.measure} by day and model`;
	return [
		stats([...Object.entries(measures).map(([name, of]) => /** @type {[string, string]} */ ([name, compact(sum(totals, of))])), ["Mean turn", meanTime(totals)]]),
		h("figure", { class: "card" },
			h("figcaption", {}, caption),
			chart(days, totals, measure, series),
			h("div", { class: "unseen" }, table(caption, ["Day", "Model", chosen.measure], totals.map((total) => [total.day, total.model, String(measure(total))])))),
		h("div", { class: "card" }, table("Totals by model", ["Model", "Turns#", "Failovers#?", "Unanswered#?", "Input#?", "Cached#?", "Output#?", "Tokens#", "Mean#?"],
			byModel.map(([model, own]) => [
				h("span", { class: `legend ${series(model)}` }, model),
				...[measures.Turns, measures.Failovers, ...details, measures.Tokens].map((of) => compact(sum(own, of))),
				meanTime(own),
			]))),
	];
}

/** @type {((total: UsageTotal) => number)[]} */
const details = [
	(total) => total.failed, (total) => total.usage.input, (total) => total.usage.cacheRead + total.usage.cacheWrite, (total) => total.usage.output,
];

/**
 * Draws stacked bars. Positions are percentages, so that text keeps its size at any width.
 * @param {string[]} days @param {UsageTotal[]} totals @param {(total: UsageTotal) => number} measure @param {(model: string) => string} series
 */
function chart(days, totals, measure, series) {
	const byDay = Map.groupBy(totals, (total) => total.day);
	const highest = Math.max(4, ...[...byDay.values()].map((own) => sum(own, measure)));
	const unit = 10 ** Math.floor(Math.log10(highest / 4));
	const top = 4 * unit * Math.ceil(highest / 4 / unit);
	const slot = 100 / days.length;
	const grid = [0, 1, 2, 3, 4].flatMap((i) => {
		const y = `${100 - 25 * i}%`;
		return [svg("line", { x1: 0, x2: "100%", y1: y, y2: y }), svg("text", { x: -10, y, dy: 4, "text-anchor": "end" }, compact((top * i) / 4))];
	});
	const bars = days.flatMap((day, i) => {
		let y = 100;
		const label = new Date(`${day}T12:00`).toLocaleDateString("en", { month: "short", day: "numeric" });
		const labelled = (days.length - 1 - i) % Math.ceil(days.length / 5) === 0;
		return [
			labelled && svg("text", { x: `${slot * (i + 0.5)}%`, y: "100%", dy: 20, "text-anchor": "middle" }, label),
			...(byDay.get(day) ?? []).map((total) => {
				const height = (100 * measure(total)) / top;
				y -= height;
				return svg("rect", { class: series(total.model), x: `${slot * (i + 0.18)}%`, width: `${slot * 0.64}%`, y: `${y}%`, height: `${height}%`, rx: 2 },
					svg("title", {}, `${label}, ${total.model}: ${measure(total).toLocaleString("en")}`));
			}),
		];
	});
	return h("div", { class: "chart" }, svg("svg", { "aria-hidden": "true" }, ...grid, ...bars));
}
