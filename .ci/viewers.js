// Opens the files of check-viewers in DevTools and in Perfetto, and compares what those show with what Rootward says.
//   node viewers.js PERFETTO_UI [PICTURES]
const assert = require('node:assert/strict');
const { execSync } = require('node:child_process');
const fs = require('node:fs');
const http = require('node:http');
const path = require('node:path');
const { chromium } = require('playwright-core');

const [perfettoFolder, pictures] = process.argv.slice(2);
const WIDTH = 1000;
const MEDIA_TYPES = { '.html': 'text/html', '.js': 'text/javascript', '.css': 'text/css', '.wasm': 'application/wasm' };

async function takePicture(page, heap, name, height) {
  if (pictures && heap === 'tracing') {
    await page.mouse.move(0, 0);
    await page.waitForTimeout(5000);
    await page.screenshot({ path: path.join(pictures, name), clip: { x: 0, y: 0, width: WIDTH, height } });
  }
}

async function checkSnapshot(page, heap) {
  await page.goto('devtools://devtools/bundled/js_app.html?panel=heap-profiler');
  await page.locator('input[type=file]').first().setInputFiles(`${heap}.heapsnapshot`);
  await page.getByRole('treeitem', { name: new RegExp(`${heap}.*MB`) }).click();
  const rowOf = name => page.locator('tr', { has: page.locator('td.object-column', { hasText: new RegExp(`^${name}(×|$)`) }) });
  const { types } = JSON.parse(fs.readFileSync(`${heap}.report`));
  assert.ok(types.some(({ name }) => name === 'session'));
  for (const { name, own, retained } of types) {
    await rowOf(name).waitFor();
    const [title, , ...sizes] = await rowOf(name).locator('td').allTextContents();
    const number = text => parseFloat(text.replaceAll(',', ''));
    assert.equal(number(title.split('×')[1] ?? '1'), own.objects, title);
    // DevTools finds its own dominators, and rounds to kB.
    [own, retained].forEach(({ bytes }, column) => assert.ok(Math.abs(1000 * number(sizes[column]) - bytes) <= 500, `${title}: ${sizes}`));
  }
  await rowOf('pair').click();
  await page.keyboard.press('ArrowRight');
  await page.locator('tr', { hasText: /pair\s*@\d+/ }).first().click();
  await page.locator('tr', { hasText: 'global scheme.sessions' }).first().waitFor();
  await takePicture(page, heap, 'heap-tools-snapshot.png', 510);
}

async function checkTimeline(page, origin, heap) {
  fs.copyFileSync(`${heap}.json`, 'localtrace');
  await page.goto(`${origin}/?testing=1`);
  await page.waitForFunction(() => window.app?.trace?.engine && !app.isLoadingTrace);
  const ask = sql => page.evaluate(async sql => (await app.trace.engine.query(sql)).firstRow({ answer: 0 }).answer, sql);
  const pauses = fs.readFileSync(`${heap}.log`, 'utf8').match(/^rootward: (cycle )?collection/gm).length;
  assert.equal(await ask(`select count(*) as answer from slice where name = 'pause' and depth = 0`), pauses);
  assert.ok(await ask(`select count(*) as answer from slice join slice as parent on slice.parent_id = parent.id where parent.name = 'pause'`) >= pauses);
  assert.ok(await ask(`select max(value) as answer from counter`) > 30 << 20);
  assert.equal(await ask(`select count(*) as answer from stats where severity != 'info' and value > 0`), 0);
  await page.evaluate(() => app.trace.workspace.flatTracks.forEach(track => track.expand()));
  await takePicture(page, heap, 'heap-tools-timeline.png', 300);
}

async function main() {
  const server = http.createServer((request, response) => {
    const name = new URL(request.url, 'http://localhost').pathname;
    // This build of the UI opens the file `localtrace`, if the server answers these.
    if (name.endsWith('_info')) return response.end('{}');
    const file = name === '/localtrace' ? 'localtrace' : path.join(perfettoFolder, name === '/' ? 'index.html' : name);
    fs.readFile(file, (error, bytes) => {
      response.writeHead(error ? 404 : 200, { 'content-type': MEDIA_TYPES[path.extname(name) || '.html'] ?? '' }).end(bytes);
    });
  });
  await new Promise(listening => server.listen(0, '127.0.0.1', listening));
  const origin = `http://127.0.0.1:${server.address().port}`;
  const executablePath = execSync('command -v chromium').toString().trim();
  const browser = await chromium.launch({ executablePath, args: ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'] });
  try {
    const context = await browser.newContext({ viewport: { width: WIDTH, height: 600 }, serviceWorkers: 'block' });
    context.setDefaultTimeout(90_000);
    // Perfetto's UI looks for its makers' services, and for a trace processor on this computer.
    await context.route(url => url.protocol.startsWith('http') && url.origin !== origin, route => route.abort());
    const page = await context.newPage();
    for (const heap of ['tracing', 'rc']) {
      await checkSnapshot(page, heap);
      await checkTimeline(page, origin, heap);
    }
  } finally {
    await browser.close();
    server.close();
  }
}

main();
