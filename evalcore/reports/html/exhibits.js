"use strict";
// A click on a picture shows it as large as the window allows. Another click, or Escape, closes it.
document.addEventListener("click", ({ target }) => {
  const picture = target.closest(".ex-picture")?.querySelector("img");
  if (!picture) return;
  const dialog = Object.assign(document.createElement("dialog"), { className: "ex-enlarged", ariaLabel: picture.alt });
  const close = Object.assign(document.createElement("button"), { type: "button", textContent: "Close" });
  dialog.append(close, picture.cloneNode());
  dialog.addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
});
