// Tells which of Chromium's targets a tab is. The public way is to attach to the tab and detach
// again, which costs a fifth as much as a download.
const { addCommand, need } = require("./hooks.cjs");

function idOf(page) {
  need(page?.delegate, "_targetId");
  return page.delegate._targetId;
}

addCommand("getTabIds", (context, { guid }) => {
  const pages = context.pages();
  const tab = pages.find((page) => page.guid === guid);
  if (!tab) throw new Error("The tab has been closed.");
  const isOurs = (page) => page && (page === tab || isOurs(page.opener()));
  return { tab: idOf(tab), others: pages.filter((page) => !isOurs(page)).map(idOf) };
});
