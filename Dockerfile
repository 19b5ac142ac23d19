FROM node:26-slim AS build
WORKDIR /app
COPY . .
# The native binaries are in the packages. onnxruntime-node's install script would only download CUDA files.
RUN npm ci --ignore-scripts && npm run build && npm prune --omit=dev --ignore-scripts

FROM node:26-slim
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/models models
COPY --from=build /app/dist dist
RUN install -d -o node -g node -m 700 /data
ENV STACKOWL_HOME=/data
VOLUME /data
USER node
ENTRYPOINT ["node", "dist/cli/main.js"]
CMD ["start"]
