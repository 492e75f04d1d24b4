// Messages to the user.

import { $ } from "./elements.js";

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

let toastTimer;

export function toast(text, kind = "") {
  Object.assign($("toast"), { textContent: text, className: `shown ${kind}` });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => $("toast").classList.remove("shown"), kind ? 8000 : 2500);
}

export function complain(error) {
  toast(error.message, "bad");
  if (!(error instanceof Refusal)) console.error(error);
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  complain(event.reason);
});
