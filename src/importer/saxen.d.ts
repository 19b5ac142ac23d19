declare module 'saxen' {
  export class Parser {
    on(event: 'openTag', handler: (name: string, getAttributes: () => Record<string, string>) => void): this;
    on(event: 'error' | 'warn', handler: (error: Error) => void): this;
    write(xml: string): this;
    end(): void;
  }
}
