// Runs the console's editor and resume logic on the cases that also test the Python code.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { COMMANDS } from "../../../services/stapes/gateway/console/dictation/commands.js";
import { TextDocument } from "../../../services/stapes/gateway/console/dictation/document.js";
import { insertFinal } from "../../../services/stapes/gateway/console/dictation/insertion.js";
import { RecordingBuffer } from "../../../services/stapes/gateway/console/live/audio_buffer.js";
import * as protocols from "../../../services/stapes/gateway/console/live/protocols.js";

const audio = Object.assign(new RecordingBuffer(), { sampleRate: 16_000 });

/** Returns the cases of the fixture `fixtureName`, with "x{N}" expanded to N characters. */
function loadCases(fixtureName) {
  const url = new URL(`../../fixtures/${fixtureName}_cases.json`, import.meta.url);
  const text = readFileSync(url, "utf8");
  return JSON.parse(text.replace(/x\{(\d+)\}/g, (_, count) => "x".repeat(count)));
}

function applyStep(doc, { final, command, slots = {}, isApplied = true }) {
  if (command) return assert.equal(COMMANDS[command](doc, slots), isApplied, command);
  const segment = { text: final, tokens: [{ text: final }], words: [] };
  insertFinal(doc, segment, doc.text.slice(0, doc.selection.start));
}

/** Feeds each connection's responses to `protocol`. Returns the events that it delivers. */
function runConnections(protocol, connections) {
  const events = [];
  for (const responses of connections) {
    protocol.buildFirstMessage();
    for (const response of responses) {
      if (protocol.isDuplicateEvent?.(response)) continue;
      protocol.applyResponse(response);
      if (response.event) events.push(response.event);
    }
  }
  return events;
}

for (const { name, steps, expectedText } of loadCases("editor")) {
  test(`editor: ${name}`, () => {
    const doc = new TextDocument();
    for (const step of steps) {
      for (let index = 0; index < (step.repeat ?? 1); index++) applyStep(doc, step);
    }
    assert.equal(doc.text, expectedText);
  });
}

for (const testCase of loadCases("resume").dictation) {
  test(`dictation: ${testCase.name}`, () => {
    const protocol = new protocols.DictationProtocol(testCase.config, "", audio);
    assert.equal(protocol.buildFirstMessage().message.config.replay, undefined);
    assert.deepEqual(runConnections(protocol, testCase.connections), testCase.expectedEvents);
    const { message, offset } = protocol.buildFirstMessage();
    const { rawAudio, interimResults, ...config } = message.config;
    assert.deepEqual(config, testCase.expectedConfig);
    assert.equal(offset, testCase.expectedOffset);
  });
}

for (const { name, connections, expectedResume: resume } of loadCases("resume").conversation) {
  test(`conversation: ${name}`, () => {
    const protocol = new protocols.ConversationProtocol({}, audio);
    runConnections(protocol, connections);
    assert.deepEqual(protocol.buildFirstMessage(), {
      message: { resume },
      offset: resume.audioOffset,
    });
  });
}
