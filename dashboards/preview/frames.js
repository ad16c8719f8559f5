// Turns Prometheus results into the data frames that Grafana hands a panel.
import {
  applyFieldOverrides,
  createDataFrame,
  FieldConfigOptionsRegistry,
  standardTransformers,
  standardTransformersRegistry,
  transformDataFrame,
} from "@grafana/data";
import { lastValueFrom } from "rxjs";

standardTransformersRegistry.setInit(() =>
  [...new Set(Object.values(standardTransformers))].map((each) => ({ ...each, transformation: () => each })),
);

export const unchanged = (value) => value;

export async function panelFrames(panel, step, theme) {
  const frames = panel.targets.flatMap((target) =>
    target.format === "table" ? tableFrame(target, panel.targets.length) : seriesFrames(target, step),
  );
  return applyFieldOverrides({
    data: await lastValueFrom(transformDataFrame(panel.transformations, frames)),
    fieldConfig: panel.fieldConfig,
    fieldConfigRegistry: registryOf(panel.fieldConfig),
    replaceVariables: unchanged,
    theme,
  });
}

function seriesFrames({ refId, legendFormat, result }, step) {
  return result.map(({ metric, value, values = [value] }) => {
    const displayNameFromDS = legendFormat.replace(/{{(\w+)}}/g, (_, label) => metric[label] ?? "");
    const fields = [
      { name: "Time", type: "time", values: values.map(([time]) => time * 1000), config: { interval: step * 1000 } },
      { name: "Value", type: "number", values: values.map(([, y]) => +y), labels: metric, config: { displayNameFromDS } },
    ];
    return createDataFrame({ refId, fields });
  });
}

function tableFrame({ refId, result }, queries) {
  const labels = [...new Set(result.flatMap(({ metric }) => Object.keys(metric).sort()))];
  const fields = [
    { name: "Time", type: "time", values: result.map(({ value }) => value[0] * 1000) },
    ...labels.map((name) => ({ name, type: "string", values: result.map(({ metric }) => metric[name] ?? "") })),
    { name: queries > 1 ? `Value #${refId}` : "Value", type: "number", values: result.map(({ value }) => +value[1]) },
  ];
  return createDataFrame({ refId, fields });
}

// The server's panel plugins register their options. Here, each option that the panel uses is taken as it is.
function registryOf({ defaults: { custom = {}, ...standard }, overrides }) {
  const ids = new Set([
    ...Object.keys(standard),
    ...Object.keys(custom).map((name) => `custom.${name}`),
    ...overrides.flatMap(({ properties }) => properties.map(({ id }) => id)),
  ]);
  return new FieldConfigOptionsRegistry(() =>
    [...ids].map((id) => ({
      id,
      name: id,
      path: id.replace("custom.", ""),
      isCustom: id.startsWith("custom."),
      process: unchanged,
      shouldApply: (field) => field.type !== "time",
    })),
  );
}
