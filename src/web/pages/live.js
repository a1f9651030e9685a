// Fetches the page again, and has idiomorph change what differs. Whatever someone is typing,
// pressing, selecting or reading stays as it is. Everything else works without this.

const BETWEEN_UPDATES_MS = 2000;
const REST_PER_EFFORT = 5;
const PATIENCE_MS = 2500;
const ANSWER_SHOWN_MS = 12000;

const { Idiomorph } = /** @type {any} */ (globalThis);
let isPressed = false;
let isSubmitting = false;

/** @param {Node} node @returns {boolean} */
function isInUse(node) {
  if (!(node instanceof Element)) return false;
  const selection = getSelection();
  const isSelected = String(selection) !== "" && selection?.containsNode(node, true) === true;
  return (
    node.matches("input:not([type=hidden]), textarea, select, output") ||
    (isSelected && node.matches("h1, p, li, tr, dd, pre")) ||
    // A reversed column is at its end at 0.
    (node.matches("#output") && (node.querySelector(".tail")?.scrollTop ?? 0) < -1)
  );
}

function showOffline() {
  document.getElementById("offline")?.removeAttribute("hidden");
  // Only an update turns the buttons on again.
  if (!document.getElementById("as-of")) return;
  for (const button of document.querySelectorAll("main form[method=post] button")) {
    button.setAttribute("disabled", "");
  }
}

/** An answer is shown once, and not again after a reload. */
function retireAnswer() {
  const answer = document.querySelector("#answer:not([data-pending])");
  if (!answer) return;
  const address = new URL(location.href);
  address.searchParams.delete("command");
  history.replaceState(null, "", address);
  setTimeout(() => answer.remove(), ANSWER_SHOWN_MS);
}

/** @param {Response} response @returns {Promise<Document>} */
async function pageOf(response) {
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

/** @returns {Promise<void>} */
async function update() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
  if (response.status === 401) return location.reload();
  const fresh = await pageOf(response);
  if (!fresh.getElementById("as-of")) throw new Error("not lancio's page");
  if (isPressed) return;

  Idiomorph.morph(document.getElementById("page"), fresh.getElementById("page"), {
    callbacks: {
      beforeNodeMorphed: (/** @type {Node} */ old) => !isInUse(old),
      beforeAttributeUpdated: (/** @type {string} */ name) => name !== "open",
    },
  });
  document.getElementById("offline")?.setAttribute("hidden", "");
  const answer = fresh.querySelector("#answer:not([data-pending])");
  if (answer) {
    document.getElementById("answer")?.replaceWith(answer);
    retireAnswer();
  }
}

/** Has the server say what a form would come to. @param {HTMLOutputElement} output */
function previewAsTyped(output) {
  let latest = new AbortController();
  const preview = async () => {
    latest.abort();
    latest = new AbortController();
    const body = new URLSearchParams(/** @type {any} */ (new FormData(output.form ?? undefined)));
    const response = await fetch("/job/preview", { method: "POST", body, signal: latest.signal });
    if (response.ok) output.innerHTML = await response.text();
  };
  const tryToPreview = () => preview().catch(() => {});
  output.form?.addEventListener("input", tryToPreview);
  if (output.form?.elements.namedItem("version")) tryToPreview();
}

/** A refusal shows as a notice, so that what was typed can be mended. @param {SubmitEvent} event */
async function submit(event) {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (!form.matches("main form:not([role=search], [action='/sign-in'])")) return;
  event.preventDefault();
  if (isSubmitting) return;
  isSubmitting = true;
  const body = new URLSearchParams(/** @type {any} */ (new FormData(form, event.submitter)));
  const address = new URL(form.action);
  const isPost = form.method === "post";
  if (!isPost) address.search = String(body);
  const response = await fetch(address, isPost ? { method: "POST", body } : {});
  const refusal = (await pageOf(response)).getElementById("refusal");
  if (response.status === 401) return location.reload();
  if (response.ok || response.redirected) {
    // Until the next page is there. A mere jump within this one brings none.
    setTimeout(() => (isSubmitting = false), isPost ? PATIENCE_MS : 0);
    return location.assign(isPost ? response.url : address);
  }
  isSubmitting = false;
  if (!refusal) return showOffline();
  Object.assign(refusal, { id: "answer", className: "notice bad", role: "alert" });
  document.getElementById("answer")?.remove();
  document.getElementById("notices")?.append(refusal);
  retireAnswer();
}

addEventListener("submit", (event) =>
  submit(event).catch(() => {
    isSubmitting = false;
    showOffline();
  }),
);
addEventListener("pointerdown", () => (isPressed = true));
for (const event of ["pointerup", "pointercancel", "contextmenu", "blur"]) {
  addEventListener(event, () => setTimeout(() => (isPressed = false)));
}
addEventListener("pageshow", (event) => {
  for (const form of document.forms) if (event.persisted && form.matches(".filters")) form.reset();
});
document.querySelectorAll("output").forEach(previewAsTyped);
retireAnswer();

let pause = BETWEEN_UPDATES_MS;
while (document.getElementById("as-of")) {
  await new Promise((wake) => setTimeout(wake, pause));
  if (document.hidden) continue;
  const began = performance.now();
  const warning = setTimeout(showOffline, PATIENCE_MS);
  await update().catch(showOffline);
  clearTimeout(warning);
  // A costly page is fetched less often, but an answer that was overdue says nothing of its cost.
  const took = performance.now() - began;
  pause = Math.max(BETWEEN_UPDATES_MS, took < PATIENCE_MS ? took * REST_PER_EFFORT : 0);
}
