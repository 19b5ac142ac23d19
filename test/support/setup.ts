import * as fc from 'fast-check';

fc.configureGlobal({ seed: 20_270_104 });

// A test that starts no fake server connects to a closed loopback port, never to a real service.
process.env.STACKEXCHANGE_API_URL = 'http://127.0.0.1:1/2.3';
process.env.DISCORD_API_URL = 'http://127.0.0.1:1/api';
delete process.env.DISCORD_TOKEN;
delete process.env.STACKEXCHANGE_KEY;
