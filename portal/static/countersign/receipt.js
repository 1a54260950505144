// The button is hidden where no script runs. The browser's own Print works either way.
const printButton = document.getElementById("print");
printButton.hidden = false;
printButton.addEventListener("click", () => window.print());
