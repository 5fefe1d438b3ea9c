// A page that answers a form takes its usual address, so that reloading it does not send the form again.
const address = document.querySelector("[data-address]")?.dataset.address;
if (address) history.replaceState(null, "", address);

// Follows a run until it ends. Only the parts that changed are replaced, so a button is not lost under a click.
(async () => {
  const parts = (page) => [...page.querySelector("main").children];
  while (document.querySelector("[data-live]")) {
    await new Promise((resolve) => setTimeout(resolve, 1000));
    if (document.hidden) continue;
    const response = await fetch(location.href).catch(() => null);
    if (response?.status === 401) return location.reload();
    const html = response?.ok && await response.text().catch(() => null);
    document.querySelector("[data-live]").textContent = html ? "Following live" : "The server does not answer; trying again";
    if (!html) continue;
    const shown = parts(document), fresh = parts(new DOMParser().parseFromString(html, "text/html"));
    if (shown.length !== fresh.length) document.querySelector("main").replaceChildren(...fresh);
    else shown.forEach((part, index) => part.isEqualNode(fresh[index]) || part.replaceWith(fresh[index]));
  }
})();
