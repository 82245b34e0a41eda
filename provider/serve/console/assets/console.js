// The server draws every page. This script logs in, follows the streams and sends the forms.
// The session stays in this origin's storage: a cookie would also go to functions, on another port of the host.

const sessionKey = "session", retryPause = 1000, silenceLimit = 20000, maxLogLines = 1000;
const byId = id => document.getElementById(id);
// The content security policy lets only this turn text into elements. It gets nothing but the server's templates.
const policy = window.trustedTypes?.createPolicy("console", {createHTML: html => html});

function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = policy?.createHTML(html) ?? html;
  return template.content;
}

async function send(path, options) {
  const reply = await fetch(path, {...options, headers: {"X-Caravan-Session": localStorage.getItem(sessionKey) ?? "none"}});
  if (reply.ok) return reply;
  const text = await reply.text();
  if (reply.status === 401) logOut(text);
  throw new Error(text);
}

const explain = error => error instanceof TypeError || error.name === "AbortError" ? "the provider does not answer" : error.message;

// follow reads server-sent events, and connects again until the signal ends it. An EventSource could not send the session.
async function follow(path, signal, {opened, received, failed}) {
  while (!signal.aborted) {
    const silence = new AbortController();
    let timer;
    const heard = () => {
      clearTimeout(timer);
      timer = setTimeout(() => silence.abort(), silenceLimit);
    };
    try {
      heard();
      const reply = await send(path, {signal: AbortSignal.any([signal, silence.signal])});
      const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
      opened();
      for (let part, rest = ""; !(part = await reader.read()).done && !signal.aborted;) {
        heard();
        const events = (rest + part.value).split("\n\n");
        rest = events.pop();
        const data = events.filter(event => event.startsWith("data: ")).map(event => JSON.parse(event.slice(6)));
        if (data.length) received(data);
      }
    } catch (error) {
      if (!signal.aborted) failed(explain(error));
    }
    clearTimeout(timer);
    await new Promise(resume => setTimeout(resume, retryPause));
  }
}

// morph makes an element's children like those of another, and keeps the ones that it can, with their focus and typed text.
function morph(shown, wanted) {
  const kind = node => node.nodeName + "#" + (node.getAttribute?.("id") ?? "");
  const unused = Map.groupBy(shown.childNodes, kind);
  const pairs = [...wanted.childNodes].map(node => [unused.get(kind(node))?.shift(), node]);
  for (const node of [...unused.values()].flat()) node.remove();
  let next = shown.firstChild;
  for (const [old, node] of pairs) {
    if (old && old === next) next = next.nextSibling;
    else shown.insertBefore(old ?? node, next);
    if (old) update(old, node);
  }
}

function update(old, node) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== node.data) old.data = node.data;
  } else if (!old.hasAttribute("data-keep")) {
    for (const name of old.getAttributeNames()) if (!node.hasAttribute(name) && name !== "open") old.removeAttribute(name);
    for (const {name, value} of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    morph(old, node);
  }
}

let streams = new AbortController();

// connect follows the page of this address. A hidden tab follows nothing, since a browser allows a host few connections.
function connect() {
  streams.abort();
  const {signal} = streams = new AbortController();
  const loggedIn = localStorage.getItem(sessionKey) !== null;
  byId("login").hidden = loggedIn;
  byId("offline").hidden = true;
  if (!loggedIn) {
    byId("page").replaceChildren();
    document.title = "faas-caravan";
    byId("secret").focus();
  }
  if (!loggedIn || document.hidden) return;

  let log, logStream = new AbortController();
  follow("/live" + location.pathname + location.search, signal, {
    opened: () => byId("offline").hidden = true,
    failed: why => Object.assign(byId("offline"), {hidden: false, textContent: `This page is not live: ${why}. Trying again…`}),
    received(pages) {
      const first = !byId("page").firstChild;
      morph(byId("page"), parse(pages.at(-1)));
      document.title = document.querySelector("#page h1").textContent + " · faas-caravan";
      if (first && location.hash) byId(location.hash.slice(1))?.scrollIntoView();
      if (log !== byId("log")) {
        logStream.abort();
        logStream = new AbortController();
        if ((log = byId("log"))) followLog(log, AbortSignal.any([signal, logStream.signal]));
      }
    },
  });
}

function followLog(log, signal) {
  const element = (name, className, ...content) => {
    const made = Object.assign(document.createElement(name), {className});
    made.append(...content);
    return made;
  };
  follow(log.dataset.source, signal, {
    opened: () => log.replaceChildren(),
    failed(why) {
      log.querySelector(".bad")?.remove();
      log.append(element("div", "bad", why));
    },
    received(lines) {
      const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 20;
      for (const {time, replica, text} of lines.slice(-maxLogLines)) {
        log.append(element("div", "", element("span", "muted", `${new Date(time).toLocaleTimeString("en-GB")} ${replica} `), text));
      }
      while (log.childElementCount > maxLogLines) log.firstChild.remove();
      if (atEnd) log.scrollTop = log.scrollHeight;
    },
  });
}

function logOut(why) {
  localStorage.removeItem(sessionKey);
  byId("login-problem").textContent = why;
  byId("confirm").close();
  connect();
}

let toastTimer;

function toast(text, failed) {
  clearTimeout(toastTimer);
  Object.assign(byId("toast"), {textContent: text, className: failed ? "toast failed" : "toast"});
  toastTimer = setTimeout(() => byId("toast").textContent = "", failed ? 12000 : 4000);
}

function confirmed(button) {
  const dialog = byId("confirm");
  byId("question").textContent = button.dataset.ask;
  byId("yes").textContent = button.textContent;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise(resolve => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), {once: true}));
}

const post = async (path, body) => (await send(path, {method: "POST", body})).text();

async function logIn(form, body) {
  try {
    localStorage.setItem(sessionKey, await post("/login", body));
    form.reset();
    connect();
  } catch (error) {
    byId("login-problem").textContent = explain(error);
    byId("secret").select();
  }
}

async function call(body) {
  const reply = byId("reply");
  reply.textContent = "Calling…";
  try {
    reply.replaceChildren(parse(await post("/call", body)));
  } catch (error) {
    reply.replaceChildren(Object.assign(document.createElement("p"), {className: "bad", textContent: explain(error)}));
  }
}

// act reads the button at once, since the page may be drawn again while the question is open.
async function act(button, body) {
  const path = button.getAttribute("formaction"), {ask, done} = button.dataset;
  if (ask && !await confirmed(button)) return;
  try {
    await post(path, body);
    toast(done);
    connect();
  } catch (error) {
    toast(explain(error), true);
  }
}

const sending = new WeakSet();

document.addEventListener("submit", async event => {
  const form = event.target, body = new URLSearchParams(new FormData(form));
  if (form.getAttribute("method") === "dialog") return;
  event.preventDefault();
  // A double click must not promote two steps.
  if (sending.has(form)) return;
  sending.add(form);
  if (form.getAttribute("action") === "/login") await logIn(form, body);
  else if (form.getAttribute("action") === "/call") await call(body);
  else if (event.submitter) await act(event.submitter, body);
  sending.delete(form);
});

let searchTimer;

document.addEventListener("input", ({target}) => {
  if (!target.closest("#filter")) return;
  clearTimeout(searchTimer);
  searchTimer = setTimeout(() => {
    history.replaceState(null, "", "/?" + new URLSearchParams([...new FormData(target.form)].filter(([, value]) => value)));
    connect();
  }, 150);
});

document.addEventListener("click", event => {
  if (event.target.closest("#logout")) logOut("");
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
});

document.addEventListener("keydown", event => {
  if (event.key === "/" && byId("search") && !event.target.closest("input, select, textarea")) {
    event.preventDefault();
    byId("search").select();
  }
});

document.addEventListener("visibilitychange", connect);
window.addEventListener("storage", connect);
connect();
