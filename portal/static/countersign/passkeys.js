// A button with `data-passkey` first posts its form to that address, which says what a passkey must
// do. The form then goes as usual, with the passkey's reply. If the address asks for nothing, or
// fails, the form goes as it is, and the page that answers says what is wrong.
"use strict";

{
  const toBytes = (text) => Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (it) => it.charCodeAt(0));
  const toText = (bytes) => btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  const withId = (item) => ({ ...item, id: toBytes(item.id) });

  const perform = async (ceremony, { nonce, publicKey }) => {
    const options = { ...publicKey, challenge: toBytes(publicKey.challenge) };
    if (options.user) options.user = withId(options.user);
    for (const list of ["allowCredentials", "excludeCredentials"]) options[list] &&= options[list].map(withId);
    const made = await navigator.credentials[ceremony]({ publicKey: options });
    const parts = ["clientDataJSON", "attestationObject", "authenticatorData", "signature"].filter((name) => made.response[name]);
    const response = Object.fromEntries(parts.map((name) => [name, toText(made.response[name])]));
    return JSON.stringify({ nonce, credential: { id: made.id, rawId: toText(made.rawId), type: made.type, response } });
  };

  const ask = async (form, button) => {
    const body = new FormData(form);
    if (button.name) body.set(button.name, button.value);
    body.delete("form_id"); // Asking is not a submission.
    try {
      const reply = await fetch(button.dataset.passkey, { method: "POST", body: new URLSearchParams(body), redirect: "error" });
      return await reply.json();
    } catch {
      return {};
    }
  };

  const say = (button, tone, ...words) => {
    document.getElementById("passkey-status")?.remove();
    if (!words.length) return;
    const notice = Object.assign(document.createElement("p"), { id: "passkey-status", className: `notice ${tone}`, role: tone === "error" ? "alert" : "status" });
    notice.append(...words);
    (button.closest(".verdict, .actions") ?? button).after(notice);
    notice.scrollIntoView({ block: "nearest" });
  };

  const FAILURES = {
    NotAllowedError: "The passkey was cancelled, took too long, or is not on this device. Nothing was changed.",
    InvalidStateError: "This device already has one of your passkeys. Use another device or security key.",
  };

  const fieldsFor = async (form, button) => {
    const { origin, get, create, fields = {} } = await ask(form, button);
    if (!get && !create) return {};
    if (origin !== location.origin) {
      const link = Object.assign(document.createElement("a"), { href: origin + location.pathname, textContent: `Open this page at ${origin}` });
      return say(button, "error", "Passkeys do not work at this address. ", link, ", and sign in there.");
    }
    if (!window.PublicKeyCredential) return say(button, "error", "This browser cannot use passkeys. Open this page in another.");
    try {
      say(button, "info", create && get ? "First, use a passkey that you already have." : "Waiting for your passkey…");
      if (get) fields.passkey = await perform("get", get);
      if (create) {
        say(button, "info", "Now make the new passkey, as your browser asks.");
        fields.passkey_made = await perform("create", create);
      }
    } catch (error) {
      return say(button, "error", FAILURES[error.name] ?? `The passkey did not work: ${error.message}`);
    }
    say(button);
    return fields;
  };

  let state = "idle";
  document.addEventListener("submit", async (event) => {
    const { target: form, submitter: button } = event;
    if (state === "sending" || !button?.dataset.passkey) return;
    event.preventDefault();
    event.stopPropagation();
    if (state === "waiting") return;
    state = "waiting";
    try {
      const fields = await fieldsFor(form, button);
      if (!fields) return;
      const inputs = Object.entries(fields).map(([name, value]) => Object.assign(document.createElement("input"), { type: "hidden", name, value }));
      form.append(...inputs);
      state = "sending";
      form.requestSubmit(button);
      for (const input of inputs) input.remove(); // A reply is good for one use.
    } finally {
      state = "idle";
    }
  }, true);
}
