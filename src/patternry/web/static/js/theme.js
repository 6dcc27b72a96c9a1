// A plain script, so that a chosen theme applies before the first paint.
document.documentElement.dataset.theme = localStorage.getItem("patternry-theme") ?? "";
