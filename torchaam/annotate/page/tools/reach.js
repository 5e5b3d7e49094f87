// Which point the pointer is on.

import { view } from "../canvas/view.js";
import { pointNear } from "../core/shapes.js";

export const REACH = 10; // screen pixels

export const pointAt = (position, reach = REACH) => pointNear(position, reach / view.frame.scale);
