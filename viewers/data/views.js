// What overlaptrace/render/timeline/views.py adds to the page. It is unpacked after the first paint.

import { readText } from "./blobs.js";

let views = null;

export const readViews = () => (views ??= readText("views").then(JSON.parse));
