// A stack's note. It is saved as it is typed, whether or not the stack has a verdict.

import { $ } from "../shared/elements.js";
import { toast } from "../shared/messages.js";
import { get, save } from "../shared/requests.js";
import { setUnsaved } from "../shared/status.js";
import { inTurn } from "../shared/turns.js";
import { Drafts } from "./drafts.js";
import { showHistory } from "./state.js";

const keyOf = ({ stack, image }) => `${image} ${stack}`;

export class Notes {
  drafts = new Drafts("notes");
  box = $("note");

  constructor(study) {
    this.study = study;
    this.box.maxLength = study.about.limits.note;
    this.box.oninput = () => {
      this.drafts.put(keyOf(this.spell), { ...this.spell, text: this.box.value });
      this.flush();
    };
    this.box.onblur = () => {
      this.show(this.onScreen);
      inTurn(() => study.follow())();
    };
    this.flush();
  }

  get typing() {
    return document.activeElement === this.box;
  }

  /** Shows a stack's note. While the cursor is in the box, the box stays with the stack that it had. */
  show(stack) {
    this.onScreen = stack;
    if (!this.typing) this.attach(stack);
  }

  /** Puts the cursor at the end of a stack's note, at once: the next letters must not be taken for verdicts. */
  edit(stack) {
    this.attach(stack);
    this.box.focus();
    this.box.setSelectionRange(this.box.value.length, this.box.value.length);
  }

  attach(row) {
    $("noting").hidden = !row;
    if (!row) return;
    const { stack, image } = row,
      draft = this.drafts.get(keyOf(row)),
      was = this.study.of(stack, "auto")?.note ?? "";
    this.spell = draft ?? { stack, image, was, spell: crypto.randomUUID() };
    this.box.value = draft?.text ?? was;
    $("note-name").textContent = `Note on ${stack}`;
  }

  flush() {
    setUnsaved(this, this.drafts.items.size && "Saving…");
    return inTurn(async () => {
      for (const draft of [...this.drafts.items.values()]) await this.send(draft);
    })();
  }

  async send(draft) {
    const { study } = this,
      key = keyOf(draft);
    try {
      study.take(await save("note", draft));
    } catch (error) {
      if (error.status === 409) return this.merge(draft);
      setUnsaved(this, "A note is not saved");
      throw error;
    }
    if (this.drafts.get(key) === draft) this.drafts.put(key);
    setUnsaved(this, this.drafts.items.size && "Saving…");
    const stack = study.find(draft)?.stack;
    for (const recipe of stack ? study.about.recipes : []) study.of(stack, recipe).note = draft.text.trim();
    if (this.onScreen) showHistory(study.history);
  }

  /** Another tab has written in the note meanwhile. Both texts are kept. */
  async merge(sent) {
    const was = (await get("verdicts", { stack: this.study.find(sent)?.stack })).verdicts[0]?.note ?? "";
    const draft = this.drafts.get(keyOf(sent));
    if (was === draft.was) throw new Error(`The note on ${sent.stack} could not be saved. Reload the page.`);
    const merged = { ...draft, was, text: `${was}\n${draft.text}`.trimStart() };
    this.drafts.put(keyOf(sent), merged);
    if (keyOf(this.spell ?? {}) === keyOf(sent)) this.attach(sent);
    toast("This note was also changed in another tab. It now has both texts.", "warn");
    await this.send(merged);
  }
}
