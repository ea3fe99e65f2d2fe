// The list is explicit, because some of plotly's default buttons link to external sites.
const modeBarButtons = [["zoom2d", "pan2d", "resetScale2d"]];

// A collapsed point's charts are drawn when it is expanded, so many points do not slow the page.
function drawExpandedCharts() {
  for (const chart of document.querySelectorAll(".chart:not(.js-plotly-plot)")) {
    if (chart.closest("details:not([open])")) continue;
    const { data, layout } = JSON.parse(chart.firstElementChild.textContent);
    Plotly.newPlot(chart, data, layout, { responsive: true, displaylogo: false, modeBarButtons });
  }
}

addEventListener("toggle", drawExpandedCharts, { capture: true });
drawExpandedCharts();
