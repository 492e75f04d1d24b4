// Work that is not on disk yet. The tab keeps it through a reload.

export class Drafts {
  constructor(name) {
    this.name = `${location.pathname} ${name}`;
    this.items = new Map(JSON.parse(sessionStorage.getItem(this.name)));
  }

  get(key) {
    return this.items.get(key);
  }

  /** Without a draft, forgets the one under this key. */
  put(key, draft) {
    if (draft) this.items.set(key, draft);
    else this.items.delete(key);
    sessionStorage.setItem(this.name, JSON.stringify([...this.items]));
  }
}
