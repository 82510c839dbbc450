// Switches off the features of Chromium that cost a job processor time and give it nothing.
//
// Chromium heeds only the last `--disable-features`, so a flag of our own would switch on again
// all that Playwright switches off. We add to Playwright's, which comes first.
const childProcess = require("node:child_process");

const OURS = "--leasewright-launch=";
const FLAG = "--disable-features=";
const FEATURES = [
  // Each window loads the address bar's suggestions as web pages, in a process of their own.
  "WebUIOmniboxPopup",
  "WebUIOmniboxAimPopup",
  // Each navigation within a site builds the tab's frame and compositor anew.
  "RenderDocument",
];

const { spawn } = childProcess;
childProcess.spawn = function (command, args, ...rest) {
  const isOurs = Array.isArray(args) && args.some((arg) => arg.startsWith(OURS));
  const at = isOurs ? args.findIndex((arg) => arg.startsWith(FLAG)) : -1;
  if (at < 0) return spawn.apply(this, arguments);
  return spawn(command, args.with(at, [args[at], ...FEATURES].join()), ...rest);
};
