/** Returns the seconds of a protobuf JSON Duration, such as "1.250s". */
export const parseSeconds = (duration) => parseFloat(duration ?? 0);

export const formatTime = (seconds) =>
  `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));
