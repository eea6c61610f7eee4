// Starts a page of text, tables and charts.

import { plot } from "./plots.js";

const holders = document.querySelectorAll(".plot");
if (holders.length) plot(holders);
