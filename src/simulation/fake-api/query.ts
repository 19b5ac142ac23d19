const ERROR_NAMES = {
  400: 'bad_parameter',
  401: 'access_token_required',
  402: 'invalid_access_token',
  403: 'access_denied',
  404: 'no_method',
  405: 'key_required',
  406: 'access_token_compromised',
  500: 'internal_error',
  502: 'throttle_violation',
  503: 'temporarily_unavailable',
};

const MAX_PAGE_WITHOUT_KEY = 25;
const MAX_PAGE_SIZE = 100;
const MAX_PATH_IDS = 100;
const MAX_PATH_TAGS = 20;

/** An error body of the Stack Exchange API. It is sent with HTTP status 400 for every `id`. */
export class ApiErrorResponse extends Error {
  readonly id: keyof typeof ERROR_NAMES;

  constructor(id: keyof typeof ERROR_NAMES, message: string) {
    super(message);
    this.id = id;
  }

  toJSON(): object {
    return { error_id: this.id, error_message: this.message, error_name: ERROR_NAMES[this.id] };
  }
}

export function createNoMethodError(): ApiErrorResponse {
  return new ApiErrorResponse(404, 'no method found with this name');
}

/** A parsed request. Its accessors throw the `ApiErrorResponse` that the API returns for an invalid parameter. */
export class Query {
  /** The path template, such as `/users/{ids}/answers`. */
  readonly method: string;
  readonly params: URLSearchParams;
  /** The URL-encoded value of `{ids}` or `{tags}`, or '' if the path has neither. */
  readonly #pathParameter: string;

  constructor(url: URL) {
    const [resource, secondSegment, ...remainingSegments] = url.pathname.split('/').filter(Boolean).slice(1);
    const hasPathParameter = resource === 'tags' ? remainingSegments.length > 0 : /^\d/.test(secondSegment ?? '');
    const placeholder = resource === 'tags' ? '{tags}' : '{ids}';
    const segments = [resource, hasPathParameter ? placeholder : secondSegment, ...remainingSegments];
    this.method = `/${segments.filter(Boolean).join('/')}`;
    this.params = url.searchParams;
    this.#pathParameter = hasPathParameter ? secondSegment! : '';
  }

  get ids(): number[] {
    const ids = decodeURIComponent(this.#pathParameter).split(';');
    if (!ids.every((id) => /^\d+$/.test(id))) throw createNoMethodError();
    if (ids.length > MAX_PATH_IDS || ids.some((id) => Number(id) >= 2 ** 31)) throw new ApiErrorResponse(400, 'ids');
    return [...new Set(ids.map(Number))];
  }

  get tags(): string[] {
    const tags = decodeURIComponent(this.#pathParameter).split(';');
    if (tags.length > MAX_PATH_TAGS) throw new ApiErrorResponse(400, 'tags');
    return tags;
  }

  get order(): 'asc' | 'desc' {
    return this.getChoice('order', ['desc', 'asc']);
  }

  get includesBody(): boolean {
    return this.getChoice('filter', ['default', 'withbody']) === 'withbody';
  }

  /** Returns the parameter `name`, which must be one of `choices`. The default is `choices[0]`. */
  getChoice<const Choice extends string>(name: string, choices: Choice[]): Choice {
    const value = choices.find((choice) => choice === (this.params.get(name) ?? choices[0]));
    if (!value) throw new ApiErrorResponse(400, name);
    return value;
  }

  getInteger(name: string, defaultValue: number): number {
    const text = this.params.get(name);
    if (text !== null && !/^\d+$/.test(text)) throw new ApiErrorResponse(400, name);
    return text === null ? defaultValue : Number(text);
  }

  /** Returns true if `value` is within the inclusive bounds that the parameters `minName` and `maxName` set. */
  isInRange(value: number, minName: string, maxName: string): boolean {
    return value >= this.getInteger(minName, -Infinity) && value <= this.getInteger(maxName, Infinity);
  }

  /** Returns the requested page of `results`, and consumes at most one result beyond it. */
  getPage<Item>(
    results: Iterable<Item>,
    serializeItem: (item: Item) => object,
  ): { items: object[]; has_more: boolean } {
    const pageNumber = this.getInteger('page', 1);
    const pageSize = this.getInteger('pagesize', 30);
    if (pageNumber < 1) throw new ApiErrorResponse(400, 'page');
    if (pageSize > MAX_PAGE_SIZE && this.method !== '/sites') throw new ApiErrorResponse(400, 'pagesize');
    if (pageNumber > MAX_PAGE_WITHOUT_KEY && !this.params.has('key')) {
      throw new ApiErrorResponse(403, 'page above 25 requires access token or app key');
    }
    const items: object[] = [];
    let skipCount = (pageNumber - 1) * pageSize;
    for (const result of results) {
      if (skipCount-- > 0) continue;
      if (items.length === pageSize) return { items, has_more: true };
      items.push(serializeItem(result));
    }
    return { items, has_more: false };
  }
}
