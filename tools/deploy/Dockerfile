# From the root of the repository: docker build -f tools/deploy/Dockerfile -t torchtrace .
FROM debian:12 AS build
WORKDIR /source
COPY . .
# The licences that are installed beside the program come from /usr/share/doc, which -slim lacks.
RUN tools/install-deps.sh \
    && cmake -B build -DBUILD_TESTING=OFF -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 \
    && cmake --build build --parallel "$(nproc)" \
    && cmake --install build --prefix /installed --strip

FROM debian:12-slim
COPY --from=build /installed /usr/local
WORKDIR /var/lib/torchtrace
EXPOSE 9753
ENTRYPOINT ["torchtrace"]
CMD ["serve", "--output", "/var/lib/torchtrace"]
